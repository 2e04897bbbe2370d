# The program looks for these beside itself.
fs = import('fs')
stand_ins = [fs.copyfile('standard.h', 'cuda.h')]
foreach name : ['assert', 'float', 'limits', 'math', 'stddef', 'stdint', 'stdio', 'stdlib', 'string']
  stand_ins += [fs.copyfile('standard.h', name + '.h'), fs.copyfile('standard.h', 'c' + name)]
endforeach
