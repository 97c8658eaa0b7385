# The program is main.c alone.
libexec_gateway = declare_dependency(dependencies: [worker_ipc])
