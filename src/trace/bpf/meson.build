if not has['bpf']
  core_sources += files('none.c')
  subdir_done()
endif

# The kernel's headers ask for <asm/types.h>, which is the same on all 64-bit machines.
bpf_arguments = [
  '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb',
  '-mcpu=v3', '-std=gnu11', '-O2', '-g', '-fno-stack-protector', '-fno-strict-aliasing',
  '-ffile-prefix-map=@0@=.'.format(meson.project_source_root()),
  '-DUSER_REGISTER_WORDS=@0@'.format(host_machine.cpu_family() == 'aarch64' ? 34 : 21),
  '-Wall', get_option('werror') ? '-Werror' : [],
  '-I', meson.project_source_root() / 'src',
  '-idirafter', '/usr/include/@0@-linux-gnu'.format(build_machine.cpu_family()),
  '-idirafter', libbpf_headers]
bpf_object = custom_target('events.bpf.o',
  input: 'events.bpf.c',
  output: 'events.bpf.o',
  depfile: 'events.bpf.d',
  command: [clang, bpf_arguments, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
core_sources += custom_target('object_bytes.c',
  input: [meson.project_source_root() / 'scripts/lib/embed_bpf.py', bpf_object],
  output: 'object_bytes.c',
  command: [find_program('python3', native: true), '@INPUT@', '@OUTPUT@',
            llvm_strip.found() ? llvm_strip.full_path() : []])

core_sources += files(
  'btf.c',
  'btf_excerpt.c',
  'capture.c',
  'capture_decode.c',
  'cpu_rings.c',
  'decode.c',
  'faults.c',
  'libbpf.c',
  'object.c',
  'ring.c',
  'source.c',
  'timebase.c',
  'user_copy.c',
)
