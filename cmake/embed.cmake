# cmake -DROOT=DIR -DFILES=a;b -DOUTPUT=FILE -P embed.cmake: defines EmbeddedFile().
set(code "#include \"server/device/kernel_source.h\"\n\n")
string(APPEND code "std::string_view pixmill::EmbeddedFile(std::string_view path) {\n")
foreach(path IN LISTS FILES)
  file(READ ${ROOT}/${path} text)
  string(APPEND code "  if (path == \"${path}\") return R\"embedded(${text})embedded\";\n")
endforeach()
string(APPEND code "  return {};\n}\n")
file(WRITE ${OUTPUT} "${code}")
