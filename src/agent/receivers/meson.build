core_sources += files(
  'receiver.c',
)
if has['microhttpd']
  core_sources += files('http.c')
endif
if has['nats']
  core_sources += files('nats.c')
endif
