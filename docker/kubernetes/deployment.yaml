# Set the image, the two URLs and the table, and create the Secret. See docs/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: onceflow-orders
spec:
  replicas: 3
  selector:
    matchLabels: { app: onceflow-orders }
  # A new pod has to hold its shards for a while before an old one goes.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: onceflow-orders }
    spec:
      # The session timeout, and 5 seconds to leave the group.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: onceflow-orders }
      containers:
        - name: onceflow
          image: onceflow:0.1.0
          args:
            - load
            - kafka://kafka:9092/orders
            - postgres://loader@postgres/shop
            - --table=orders
            # Keep this even with one replica. Without it, pods evict each other.
            - --shards=6
            - --session-timeout=10s
            - --metrics=0.0.0.0:9464
          env:
            # A file is read for each new connection, so the Secret can change without a restart.
            - { name: PGPASSWORD_FILE, value: /etc/onceflow/postgres-password }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          # The limit leaves room for the shards of a pod that has gone.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: state, mountPath: /var/lib/onceflow }
            - { name: secrets, mountPath: /etc/onceflow, readOnly: true }
      volumes:
        # Only a cache: a new pod rebuilds it from the database.
        - name: state
          emptyDir: {}
        - name: secrets
          secret: { secretName: onceflow-orders }
