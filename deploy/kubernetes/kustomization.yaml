# Edit settings.toml and the image below, then:
#   kubectl apply -k .
#   kubectl -n roclake create secret generic s3 --from-env-file=s3.env    # the AWS_* variables
#   kubectl -n roclake create secret generic postgres --from-literal=password=$(openssl rand -hex 24)
#   kubectl -n roclake create secret generic prefect --from-literal=auth=admin:$(openssl rand -hex 24)
#   kubectl -n roclake create secret generic webhook --from-file=url    # optional
#   kubectl -n roclake port-forward service/prefect 4200
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: roclake
resources: [namespace.yaml, serve.yaml, dask.yaml, prefect.yaml]
images:
  - name: roclake
    newName: roclake # where you pushed it
    newTag: 0.1.0
configMapGenerator:
  - name: settings
    files: [settings.toml]
patches:
  - path: confinement.yaml
    target: {kind: Deployment}
