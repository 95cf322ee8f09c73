subdir('attribution')
subdir('engines')
subdir('stalls')
subdir('stream')
