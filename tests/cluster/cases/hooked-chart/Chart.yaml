# A chart whose hooks are deleted and created again, unchanged, at every step of a release.
apiVersion: v2
name: hooked
version: 0.1.0
