apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceaccounts.talos.dev
spec:
  group: talos.dev
  scope: Namespaced
  names: {kind: ServiceAccount, listKind: ServiceAccountList, plural: serviceaccounts, singular: serviceaccount, shortNames: [tsa]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {roles: {type: array, items: {type: string}}}}
            status: {type: object, properties: {failureReason: {type: string}}}
