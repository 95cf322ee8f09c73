subdir('attribution')
subdir('engines')
subdir('stream')
subdir('trace')
