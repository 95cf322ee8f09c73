# Runs the agent on every node. Prometheus can scrape it on port 9273 of each pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: quietcore
data:
  config.json: |
    {
      "main": { "interval": "10s" },
      "collectors": { "cpustat": {}, "loadavg": {}, "memstat": {}, "noise": {}, "self": {} },
      "router": {},
      "sinks": { "scrape": { "type": "prometheus", "port": "9273", "path": "metrics" } }
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: quietcore
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: quietcore }
  template:
    metadata:
      labels: { app.kubernetes.io/name: quietcore }
    spec:
      # Lets the agent see the node's thread ids and processes.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: quietcore:0.1.0
          args: [agent, --config, /etc/quietcore/config.json]
          ports:
            - { name: metrics, containerPort: 9273 }
          readinessProbe:
            httpGet: { path: /metrics, port: metrics }
          # A fractional CPU request keeps the agent in the shared pool, off other pods' exclusive CPUs.
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            # Only root can read tracefs and RAPL, and only root gets the added capabilities.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities:
              drop: [ALL]
              # IPC_LOCK and the mount of tracefs are for nodes that cannot use BPF.
              # docs/containers.md lists what stacks and some other uses need on top.
              add: [PERFMON, BPF, IPC_LOCK]
          volumeMounts:
            - { name: config, mountPath: /etc/quietcore, readOnly: true }
            - { name: tracing, mountPath: /sys/kernel/tracing, readOnly: true }
      volumes:
        - name: config
          configMap: { name: quietcore }
        - name: tracing
          hostPath: { path: /sys/kernel/tracing, type: Directory }
