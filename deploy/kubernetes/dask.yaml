apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: scheduler}
  template:
    metadata:
      labels: {app: scheduler}
    spec:
      containers:
        - name: main
          image: roclake
          args: [dask, scheduler, --port, "8786", --no-dashboard]
          readinessProbe:
            httpGet: {path: /health, port: 8787}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  selector: {app: scheduler}
  ports: [{port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: main
          image: roclake
          args: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
          envFrom:
            - secretRef: {name: s3}
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 20Gi}
            limits: {memory: 4Gi}
