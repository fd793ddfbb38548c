apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      containers:
        - name: main
          image: roclake
          args: [roclake, serve, --cron, "0 6 * * *"]
          envFrom:
            - secretRef: {name: s3}
          env:
            - {name: ROCLAKE_CONFIG, value: /etc/roclake/settings.toml}
            - {name: PREFECT_API_URL, value: "http://prefect:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect, key: auth}}
            - name: ROCLAKE_REPORT__WEBHOOK_URL
              valueFrom: {secretKeyRef: {name: webhook, key: url, optional: true}}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: settings, mountPath: /etc/roclake, readOnly: true}
            - {name: dashboard, mountPath: /data}
      volumes:
        - {name: settings, configMap: {name: settings}}
        - {name: dashboard, persistentVolumeClaim: {claimName: dashboard}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dashboard
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
