core_sources += files(
  'exposition.c',
  'ganglia.c',
  'ganglia_config.c',
  'ganglia_packet.c',
  'overwrites.c',
  'series_name.c',
  'sink.c',
  'stdout.c',
)
if has['curl']
  core_sources += files('http.c', 'url_precision.c')
endif
if has['microhttpd']
  core_sources += files('prometheus.c')
endif
if has['nats']
  core_sources += files('nats.c')
endif
