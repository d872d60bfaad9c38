version: 2
project_name: chandler

# GoReleaser builds one binary for each entry, so every plugin has its own.
builds:
  - &build
    id: chandler
    binary: chandler
    main: ./core/cmd/chandler
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    flags: [-trimpath]
    tags: [grpcnotrace] # as in the Makefile
    ldflags:
      - -s -w
      - -X github.com/chandler-storage/chandler/core/internal/cli.buildVersion=v{{ .Version }}
      - -X main.version=v{{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"
  - { <<: *build, id: cinder, binary: chandler-plugin-cinder, main: ./plugins/cinder/cmd/chandler-plugin-cinder }
  - { <<: *build, id: ebs, binary: chandler-plugin-ebs, main: ./plugins/ebs/cmd/chandler-plugin-ebs }
  - { <<: *build, id: efs, binary: chandler-plugin-efs, main: ./plugins/efs/cmd/chandler-plugin-efs }
  - { <<: *build, id: flex, binary: chandler-plugin-flex, main: ./plugins/flex/cmd/chandler-plugin-flex }
  - { <<: *build, id: gcepd, binary: chandler-plugin-gcepd, main: ./plugins/gcepd/cmd/chandler-plugin-gcepd }
  - { <<: *build, id: hostpath, binary: chandler-plugin-hostpath, main: ./plugins/hostpath/cmd/chandler-plugin-hostpath }
  - { <<: *build, id: nfs, binary: chandler-plugin-nfs, main: ./plugins/nfs/cmd/chandler-plugin-nfs }
  - { <<: *build, id: ontap, binary: chandler-plugin-ontap, main: ./plugins/ontap/cmd/chandler-plugin-ontap }

# chandler finds the plugins that lie beside it, so an unpacked archive is ready to run.
archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files: [LICENSE, README.md, docs/**/*]

checksum:
  name_template: checksums.txt

release:
  draft: true
