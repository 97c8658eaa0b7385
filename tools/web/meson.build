web_sources = [
  files('assets.c', 'history.c', 'main.c', 'metrics.c', 'server.c', 'token.c'),
  custom_target('web-assets',
    input: ['page/elements.js', 'page/grid.js', 'page/page.css', 'page/page.html', 'page/page.js',
            'page/plots.js'],
    output: 'embedded.h', capture: true, command: [find_program('embed'), '@INPUT@'])]
