"""`yuloh run` puts this folder on the import path, so that its `paddle` is found before an installed one."""
