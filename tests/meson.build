executable('bare-spawn', 'bench/bare_spawn.c')
executable('stamp', 'bench/stamp.c')
