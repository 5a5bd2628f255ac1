"""The collector, which reads one cluster and sends the server what changed. It loads no Django, numpy or boto3."""
