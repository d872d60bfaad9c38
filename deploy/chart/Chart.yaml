apiVersion: v2
name: chandler
description: Provisions and reclaims volumes on any storage that has a chandler plugin
type: application
# A release sets both: helm package --version 1.2.3 --app-version v1.2.3
version: 0.0.0-dev
appVersion: dev
keywords: [storage, provisioner]
