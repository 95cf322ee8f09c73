foreach name : ['test_config', 'test_decode', 'test_encode', 'test_expr', 'test_owner_series',
                'test_shutdown', 'test_units']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach

# These calls go to the simulated clock and disk.
simulated = ['clock_gettime', 'nanosleep', 'getrandom', 'pthread_create', 'pthread_setname_np',
             'pthread_timedjoin_np', 'pthread_cond_wait', 'pthread_cond_timedwait',
             'pthread_cond_signal', 'pthread_cond_broadcast', 'statvfs', 'statvfs64']
if has['sqlite']
  test('test_delivery',
       executable('test_delivery', 'test_delivery.c', dependencies: unit,
                  link_args: '-Wl,--wrap=' + ',--wrap='.join(simulated)),
       timeout: 300)
endif
