needs = [proto_net, zstd]
proto_files_lib = static_library('proto-files',
  'chunk_store.c', 'chunks.c', 'copy_mark.c', 'directory_id.c', 'download.c', 'pack.c', 'paths.c',
  'paths_request.c', 'sealed_chunks.c', 'sealed_outputs.c', 'transfer.c', 'unpack.c', 'upload.c',
  'walk.c',
  dependencies: needs, kwargs: folder_library)
proto_files = declare_dependency(link_with: proto_files_lib, dependencies: needs)
