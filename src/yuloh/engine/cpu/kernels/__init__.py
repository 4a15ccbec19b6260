"""The generated kernels. Each module holds one kind, and the arithmetic that cuts its work into tasks."""
