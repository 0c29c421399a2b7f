# Mutations that fire: connect, metrics
---
apiVersion: v1
data:
  CURRENCY: EUR
kind: ConfigMap
metadata:
  name: shop
  namespace: default
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels:
      example.com/webapp: shop
  template:
    metadata:
      annotations:
        example.com/settings: ""
      labels:
        example.com/webapp: shop
    spec:
      containers:
      - envFrom:
        - configMapRef:
            name: shop
        image: registry.example/shop:1.0
        name: web
        ports:
        - containerPort: 8080
          name: http
        - containerPort: 9090
          name: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: default
spec:
  ports:
  - name: http
    port: 80
    targetPort: http
  selector:
    example.com/webapp: shop
