project('quietcore', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.63',
  default_options: ['c_std=gnu11', 'buildtype=release', 'debug=true', 'warning_level=2',
                    'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-fno-strict-aliasing',
  '-DQUIETCORE_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
    '-Wno-format-nonliteral', '-Wno-missing-field-initializers'),
  language: 'c')

hardening = cc.get_supported_arguments(
  '-fstack-protector-strong', '-fstack-clash-protection',
  host_machine.cpu_family() == 'aarch64' ? '-mbranch-protection=standard' : '-fcf-protection')
# A packager's flags come with a level of their own, and the sanitizers check more.
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']
endif
add_project_arguments(hardening, get_option('fuzz') ? '-fsanitize=fuzzer-no-link' : [],
  language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

cc.has_header('uthash.h', required: true)
libraries = [
  dependency('json-c', version: '>= 0.14', include_type: 'system'),
  dependency('libtraceevent', include_type: 'system'),
  dependency('libpcre2-8'),
  dependency('zlib'),
  dependency('threads'),
  cc.find_library('dl'),
  cc.find_library('m'),
]

# These are loaded when a configuration asks for them; see src/base/library.h.
has = {}
foreach option, name : {'curl': 'libcurl', 'microhttpd': 'libmicrohttpd', 'nats': 'libnats',
                        'sqlite': 'sqlite3', 'libdw': 'libdw'}
  library = dependency(name, required: get_option(option), include_type: 'system')
  libraries += library.partial_dependency(compile_args: true)
  has += {option: library.found()}
endforeach

# clang compiles the BPF programs for any machine, also in a cross build.
bpf = get_option('bpf').require(host_machine.cpu_family() in ['x86_64', 'aarch64'],
  error_message: 'the BPF source is for x86-64 and arm64')
libbpf = dependency('libbpf', version: '>= 1.0', required: bpf, include_type: 'system')
clang = find_program('clang', native: true, required: bpf)
llvm_strip = find_program('llvm-strip', native: true, required: false)
has += {'bpf': libbpf.found() and clang.found()}
if has['bpf']
  libraries += libbpf.partial_dependency(compile_args: true)
  libbpf_headers = libbpf.get_variable(pkgconfig: 'includedir')
endif

libpfm = cc.find_library('pfm', has_headers: 'perfmon/pfmlib.h', required: get_option('libpfm'))
libraries += libpfm
ncurses = dependency('ncursesw', required: get_option('ncurses'))
collectd_headers = get_option('collectd_headers')
collectd = get_option('collectd').require(
  import('fs').exists(collectd_headers / 'core/daemon/plugin.h'),
  error_message: 'collectd\'s headers are not in ' + collectd_headers)
has += {'libpfm': libpfm.found(), 'ncurses': ncurses.found(), 'collectd': collectd.allowed()}

foreach option, is_there : has
  add_project_arguments('-DHAS_@0@=@1@'.format(option.to_upper(), is_there.to_int()), language: 'c')
endforeach
summary(has, section: 'Optional parts', bool_yn: true)

subdir('src')
quietcore = executable('quietcore', dependencies: program, install: true)

# collectd has no stable ABI, so this fits the collectd whose headers it was built with. It takes
# only what it uses from the core, and shows collectd nothing but its entry.
if has['collectd']
  shared_module('intel_rdt', 'src/collectd/intel_rdt.c',
    name_prefix: '',
    c_args: ['-isystem', collectd_headers],
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'],
    dependencies: core,
    install: true,
    install_dir: get_option('prefix') / 'lib/quietcore')
endif

subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
if get_option('tests') or get_option('fuzz')
  subdir('tests/fuzz')
endif
