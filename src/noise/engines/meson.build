subdir('osnoise')
subdir('passive')
subdir('probe')
