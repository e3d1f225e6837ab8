# In a pod, so that the host needs no Java. kube-scheduler places this one.
apiVersion: v1
kind: Pod
metadata: {name: submit}
spec:
  serviceAccountName: spark
  restartPolicy: Never
  containers:
    - name: submit
      image: localhost/tallyard-spark:test
      imagePullPolicy: Never
      args:
        - spark-submit
        - --master=k8s://https://kubernetes.default.svc
        - --deploy-mode=cluster
        - --name=primes
        - --properties-file=/job/spark.properties
        - local:///job/primes.py
      volumeMounts: [{name: job, mountPath: /job}]
  volumes: [{name: job, configMap: {name: job}}]
