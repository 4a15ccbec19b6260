from yuloh.distributed.launch import launch

launch()
