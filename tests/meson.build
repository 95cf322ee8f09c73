cmocka = dependency('cmocka')

foreach name : ['attribution', 'attribution_generated', 'base', 'counting', 'host', 'plan',
                'probe', 'rtla', 'tally']
  test(name, executable('test_' + name, 'unit/test_' + name + '.c', dependencies: [core, cmocka]))
endforeach

# The end-to-end tests run these.
foreach name : ['disturb', 'rediagnose']
  executable(name, 'tools/' + name + '.c', dependencies: core)
endforeach
