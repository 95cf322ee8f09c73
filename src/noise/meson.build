subdir('attribution')
subdir('engines')
subdir('stream')
