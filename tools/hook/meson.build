# The program is main.c alone.
tools_hook = declare_dependency(dependencies: [tools_client, tools_print])
