apiVersion: v2
name: costboard-collector
description: Reads one cluster, and sends what changed to a Costboard server that cannot reach it
version: 0.1.0
appVersion: 0.1.0
