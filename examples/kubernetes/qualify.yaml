# Tests a node for OS noise. The Job succeeds only if no gap was longer than 20 us, and its log has
# the report. Replace NODE with the node's name.
apiVersion: batch/v1
kind: Job
metadata:
  name: quietcore-qualify
spec:
  backoffLimit: 0
  template:
    spec:
      nodeName: NODE
      restartPolicy: Never
      # Lets the report use the node's thread ids, which the suggested commands need.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: why
          image: quietcore:0.1.0
          args: [why, --duration, 10m, --max-gap, "20"]
          # With whole CPUs, the static CPU manager gives them to this pod alone. quietcore keeps
          # one core for processing trace events, and measures the others.
          resources:
            limits: { cpu: "4", memory: 512Mi }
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
            - { name: tracing, mountPath: /sys/kernel/tracing, readOnly: true }
      volumes:
        - name: tracing
          hostPath: { path: /sys/kernel/tracing, type: Directory }
