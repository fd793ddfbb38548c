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
          # Keep --memory-limit equal to the container's. Dask's default divides that by the
          # node's cores.
          args:
            [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GiB, --no-dashboard]
          env:
            # Pausing a worker frees none of a capture's memory.
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
          envFrom:
            - secretRef: {name: s3}
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 20Gi}
            limits: {memory: 4Gi}
