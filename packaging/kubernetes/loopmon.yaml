# An agent on every node, which only reports. Set `image` to where you pushed packaging/Dockerfile's.
apiVersion: v1
kind: Namespace
metadata:
  name: loopmon
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: loopmon
  namespace: loopmon
data:
  loopmon.toml: |
    # The pod's own addresses, IPv4 and IPv6 alike, and not the node's.
    # Where a node's kernel has no IPv6 at all (ipv6.disable=1), write "0.0.0.0:9477".
    metrics = "[::]:9477"

    [[watch]]
    host = true

    # An `exe` is the path inside the service's own image.
    #[[watch]]
    #exe = "/app/api-server"
    #action = "terminate"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: loopmon
  namespace: loopmon
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: loopmon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: loopmon
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9477"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example/loopmon:0.1.0
          args: [agent, --json, --config, /etc/loopmon/loopmon.toml]
          env:
            - name: LOOPMON_HOST
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          securityContext:
            # Capabilities alone would leave it under the runtime's AppArmor or SELinux profile, which
            # forbids tracing the node's processes.
            privileged: true
            readOnlyRootFilesystem: true
          ports:
            - name: metrics
              containerPort: 9477
          startupProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          # The event loop itself answers a scrape, so this is the watchdog.
          livenessProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 20
            timeoutSeconds: 10
          # The requests are the agent's own needs, and inspection's budget of a tenth of a core and 256 MB.
          # Raise them and the limit with the budget. A CPU limit would cut short a burst of first looks, and
          # could throttle the agent while it holds a thread paused.
          resources:
            requests: { cpu: 120m, memory: 320Mi }
            limits: { memory: 512Mi }
          volumeMounts:
            # A ConfigMap's folder has mode 777, and loopmon refuses a configuration in such a folder.
            - name: config
              mountPath: /etc/loopmon/loopmon.toml
              subPath: loopmon.toml
              readOnly: true
            - name: state
              mountPath: /var/lib/loopmon
            - name: socket
              mountPath: /run/loopmon
      volumes:
        - name: config
          configMap: { name: loopmon }
        - name: state
          hostPath: { path: /var/lib/loopmon, type: DirectoryOrCreate }
        - name: socket
          emptyDir: { medium: Memory }
