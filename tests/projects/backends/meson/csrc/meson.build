scale = import('fs').read('../scale.txt').strip()
python.extension_module(
  '_C',
  'module.c',
  c_args: ['-DSCALE=' + scale, '-DOFFSET=0'],
  install: true,
  subdir: 'demo',
)
