# Serves the counters of every pod on each node to Prometheus. Name an image that has the jobs' version of Weft, then:
#
#   kubectl apply --namespace monitoring -f weft-stats-daemonset.yaml
#
# The namespace must admit the `privileged` Pod Security level, for hostPID. Scrape with `honor_labels: true`, or the
# jobs' `pod` and `namespace` labels are renamed for those of this pod.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: weft-stats
  labels:
    app.kubernetes.io/name: weft-stats
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: weft-stats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weft-stats
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7501"
    spec:
      # A sidecar would see only its own processes.
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: weft-stats
          image: weft
          command: ["weft", "stats", "--listen", "0.0.0.0:7501"]
          ports:
            - name: metrics
              containerPort: 7501
          readinessProbe:
            httpGet:
              path: /
              port: metrics
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
              add: ["SYS_PTRACE", "DAC_READ_SEARCH"]
            # The default profile lets a container look only into processes with that same profile.
            appArmorProfile:
              type: Unconfined
