project('demo', 'c')
python = import('python').find_installation(pure: false)

subdir('csrc')
python.install_sources('demo/__init__.py', subdir: 'demo')
