ptx_sources = files(
  'explain.c',
  'extract.c',
  'image.c',
  'launch.c',
)
