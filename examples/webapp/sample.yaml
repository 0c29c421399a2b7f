apiVersion: example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: registry.example/shop
  version: "2.1"
  replicas: 2
  settings:
    CURRENCY: EUR
  database: shop-database
  features:
    metrics: true
