web_assets = custom_target('web-assets',
  input: ['page/elements.js', 'page/grid.js', 'page/page.css', 'page/page.html', 'page/page.js',
          'page/plots.js'],
  output: 'embedded.h', capture: true, command: [embed, '@INPUT@'])

needs = [tools_view, dependency('libmicrohttpd')]
tools_web_lib = static_library('tools-web',
  'assets.c', 'history.c', 'metrics.c', 'server.c', 'token.c', web_assets,
  dependencies: needs, kwargs: folder_library)
tools_web = declare_dependency(link_with: tools_web_lib, dependencies: needs)
