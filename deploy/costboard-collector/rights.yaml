apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: costboard-reader
rules:
  - {apiGroups: [""], resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims, services], verbs: [list, watch]}
  - {apiGroups: ["apps"], resources: [replicasets, deployments, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: ["batch"], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: ["storage.k8s.io"], resources: [storageclasses, volumeattributesclasses], verbs: [list, watch]}
  - {apiGroups: ["networking.k8s.io"], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: ["gateway.networking.k8s.io"], resources: [gatewayclasses, gateways, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes], verbs: [list, watch]}
  - {apiGroups: ["elbv2.k8s.aws"], resources: [targetgroupbindings], verbs: [list, watch]}
  - {apiGroups: ["eks.amazonaws.com"], resources: [targetgroupbindings], verbs: [list, watch]}
  - {apiGroups: ["autoscaling"], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: ["keda.sh"], resources: [scaledobjects], verbs: [list]}
  - {apiGroups: ["autoscaling.k8s.io"], resources: [verticalpodautoscalers], verbs: [list]}
  - {apiGroups: ["karpenter.sh"], resources: [nodepools, nodeoverlays], verbs: [list]}
  - {apiGroups: ["metrics.k8s.io"], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: costboard-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: costboard-reader}
subjects:
  - {kind: Group, name: costboard, apiGroup: rbac.authorization.k8s.io}
  - {kind: ServiceAccount, name: costboard, namespace: costboard}
