apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yml
  - consumer.yml
  - serve.yml
  # - bridge.yml
images:
  - {name: armwise, newName: registry.example.com/armwise, newTag: latest}
