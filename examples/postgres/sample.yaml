apiVersion: postgres.example.com/v1
kind: PostgresRole
metadata:
  name: shop
spec:
  connectionLimit: 20
---
apiVersion: postgres.example.com/v1
kind: PostgresDatabase
metadata:
  name: orders
spec:
  role: shop
