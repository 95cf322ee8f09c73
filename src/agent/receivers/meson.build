core_sources += files(
  'exposition_text.c',
  'receiver.c',
)
if has['curl']
  core_sources += files('prometheus.c')
endif
if has['microhttpd']
  core_sources += files('http.c')
endif
if has['nats']
  core_sources += files('nats.c')
endif
