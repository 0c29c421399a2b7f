# The rights for `claim`, `keep-alive` and `release`. Give them in one namespace at a time:
#   kubectl create rolebinding claimers -n NAMESPACE --clusterrole=sandbox-claimer --serviceaccount=NAMESPACE:ACCOUNT
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-claimer
rules:
  - apiGroups: [agents.navix.sh]
    resources: [sandboxenvs]
    verbs: [get]
  # A claim patches one annotation of the pool, which tells the autoscaler of the demand.
  - apiGroups: [agents.navix.sh]
    resources: [sandboxpools]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
