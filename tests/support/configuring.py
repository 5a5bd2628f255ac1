"""A configuration with every section, and a way to see that nothing was written."""

from django.apps import apps

HOOK = "http://127.0.0.1:9/services/T0/s3cr3t"
EVERYTHING = """\
clusters:
  - {name: prod, access: files, account: 012345678901}
  - {name: eu, access: eks, region: eu-west-1, eks_name: shop, role_arn: "arn:aws:iam::111122223333:role/costboard"}
  - {name: home, access: in-cluster}
bills:
  - uri: s3://bills/cur/costboard/
commitments:
  - {type: compute, term: 1y, payment: no-upfront, start: 2026-01-01, hourly: 0.10, discount: 25, for_clusters: yes}
  - type: reserved
    term: 3y
    payment: all-upfront
    start: 2027-01-01T09:30:00+01:00
    hourly: 0.061
    region: us-east-1
    instance_type: m5.large
    count: 3
    share: 0.5%
discounts:
  - {service: ec2, percent: 10, start: 2026-01-01}
teams:
  - {name: red, cost_centre: 0012}
  - {name: no}
rules:
  - {effect: fallback, namespace: scratch, team: no}
  - {effect: alias, value: rouge, team: red}
  - {effect: share, namespace: monitoring}
mappings:
  - {group: platform, role: administrator}
  - {domain: "@Example.com", team: red}
sharing_policy: {idle: cluster}
reports:
  - {name: Shop, parameters: {window: 7d, namespace: [shop, 2026], team: red}}
budgets:
  - {team: red, monthly: 1200.10, thresholds: [100, 80]}
  - {report: Shop, monthly: "$5,000", thresholds: []}
subscriptions:
  - {to: Finance@example.com, every: month, hour: 08, time_zone: europe/paris, csv: on}
  - {to: red@example.com, report: Shop}
webhooks:
  - {url_from: RED_HOOK, team: red}
"""


def database():
    """Every row of every table."""
    models = apps.get_models(include_auto_created=True)
    return {model._meta.label: list(model._base_manager.order_by("pk").values()) for model in models}
