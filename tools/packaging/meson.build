foreach unit : ['gpool-broker.service', 'gpool-worker.service']
  # A % in the path is doubled, because systemd would read it as the start of a specifier.
  bindir = (get_option('prefix') / get_option('bindir')).replace('%', '%%')
  configure_file(input: unit + '.in', output: unit, configuration: {'bindir': bindir},
    install_dir: 'lib/systemd/system')
endforeach
install_data('gpool.sysusers', rename: 'gpool.conf', install_dir: 'lib/sysusers.d')

# bash loads completion from a file with the command's name, so each command gets a copy.
install_data('completion.bash', 'completion.bash', 'completion.bash',
  rename: ['gpool', 'gpool-broker', 'gpool-worker'],
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion.zsh', rename: '_gpool',
  install_dir: get_option('datadir') / 'zsh/site-functions')

docdir = get_option('datadir') / 'doc/gpool'
install_data('../../README.md', install_dir: docdir)
install_subdir('../../docs', install_dir: docdir)
install_subdir('../../examples', install_dir: docdir, exclude_files: 'demo',
  exclude_directories: '__pycache__')

meson.add_install_script('refresh-loader-cache')

if meson.can_run_host_binaries()
  custom_target('man-pages', output: ['man1', 'man8'], depends: commands,
    command: [find_program('python3'), files('man_pages.py'), meson.project_build_root(), '@OUTDIR@'],
    install: true, install_dir: [get_option('mandir'), get_option('mandir')])
endif
