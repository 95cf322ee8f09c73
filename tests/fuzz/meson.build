# Without -Dfuzz they are only compiled, for the linter's sake.
foreach name : ['cgroup_path', 'config', 'cpu_list', 'event', 'exposition', 'expression',
                'line_protocol', 'perf_output', 'result', 'stacks', 'trace']
  build_target('fuzz_' + name, name + '.c',
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    c_args: '-DFUZZ_ROOT="@0@"'.format(meson.current_source_dir() / 'root'),
    link_args: '-fsanitize=fuzzer',
    dependencies: core)
endforeach
