# The unspool agent on every Linux node. docs/kubernetes.md explains it.
# Before `kubectl apply`, set `image` to where you pushed the result of `make image`.
apiVersion: v1
kind: Namespace
metadata:
  name: unspool
  labels:
    # The stricter levels forbid hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: unspool
  namespace: unspool
data:
  # docs/agent.md has every key. After a change: kubectl -n unspool rollout restart ds/unspool
  agent.conf: |
    [agent]
    #off-cpu = yes
    #drop-labels = pod

    [labels]
    #cluster = production

    # Nothing leaves a node without such a section.
    #[push central]
    #kind = pyroscope
    #url = https://pyroscope.example.com
    # Each key of the Secret `unspool` is a file in /etc/unspool.
    #token-file = /etc/unspool/token
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: unspool
  namespace: unspool
  labels:
    app.kubernetes.io/name: unspool
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: unspool
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: unspool
    spec:
      # Through /proc, the agent reaches every pod's binaries and the node's own.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # Time to save and send the open interval.
      terminationGracePeriodSeconds: 60
      containers:
        - name: agent
          image: unspool:0.3.0
          args:
            - agent
            - --label=host=$(NODE_NAME)
            - --metrics=[$(POD_IP)]:9469
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: UNSPOOL_CACHE_SIZE
              value: 1G
          ports:
            - name: metrics
              containerPort: 9469
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # Restarts an agent that has not answered for two minutes.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 5
          # The agent sizes its buffers and workers to fit the memory limit.
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              cpu: "1"
              memory: 512Mi
          securityContext:
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                # Loading the BPF program and opening the sampling events.
                - BPF
                - PERFMON
                # Reading every user's binaries.
                - CHECKPOINT_RESTORE
                - DAC_READ_SEARCH
                - SYS_PTRACE
                # The addresses in /proc/kallsyms.
                - SYSLOG
                # Running the parsers and the network code as nobody.
                - SETGID
                - SETUID
                # Debian's and Ubuntu's kernels allow no sampling without the first. Both together
                # let a volume be unmounted while a binary on it is being read.
                - SYS_ADMIN
                - SYS_CHROOT
            seccompProfile:
              type: RuntimeDefault
            # The runtimes' usual policies forbid reading another container's files.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: settings
              mountPath: /etc/unspool
              readOnly: true
            - name: container-logs
              mountPath: /var/log/containers
              readOnly: true
            - name: history
              mountPath: /var/lib/unspool
            - name: cache
              mountPath: /var/cache/unspool
      volumes:
        - name: settings
          projected:
            defaultMode: 0400
            sources:
              - configMap:
                  name: unspool
              - secret:
                  name: unspool
                  optional: true
        # It holds only links, whose names give the pods' names. The logs are elsewhere.
        - name: container-logs
          hostPath:
            path: /var/log/containers
            type: Directory
        - name: history
          hostPath:
            path: /var/lib/unspool
            type: DirectoryOrCreate
        - name: cache
          hostPath:
            path: /var/cache/unspool
            type: DirectoryOrCreate
