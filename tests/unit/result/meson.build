foreach name : []
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
