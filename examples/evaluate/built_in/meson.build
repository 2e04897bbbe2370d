# The program looks for these beside itself.
foreach name : ['launch.txt', 'kernel.h', 'reference.cu', 'does-not-compile.cu',
                'fault-past-the-end.cu', 'fault-writes-input.cu', 'right-four-sums.cu',
                'right-small-blocks.cu', 'timeout-waits.cu', 'wrong-last-row.cu']
  configure_file(input: name, output: name, copy: true)
endforeach
