core_sources += files(
  'batch_limit.c',
  'chunk.c',
  'gzip.c',
  'listener.c',
  'lookup.c',
  'queue.c',
  'queue_bisect.c',
  'queue_send.c',
  'queue_spool.c',
  'spool_disk.c',
  'spool_pages.c',
  'spool_salvage.c',
  'trust.c',
)
if has['curl']
  core_sources += files('http_answer.c', 'http_client.c', 'http_proxy.c', 'http_url.c')
endif
if has['microhttpd']
  core_sources += files('http_server.c')
endif
if has['nats']
  core_sources += files('nats_link.c', 'nats_servers.c', 'watchdog.c')
endif
core_sources += files(has['sqlite'] ? 'spool.c' : 'spool_none.c')
