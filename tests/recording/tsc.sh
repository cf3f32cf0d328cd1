# shellcheck shell=sh
echo '{}' >package.json
npm_install typescript@5
printf 'export const count: number = "one";\nexport const list: string[] = [1];\n' >two.ts
printf 'export const count: number = "one";\n' >one.ts
printf 'export const count: number = 1;\n' >clean.ts
printf 'export function fold( {\n' >broken.ts
printf 'export const odd = 1 + 010;\nexport const view = <a></a><b></b>;\n' >broken.tsx
printf 'export async function f() {}\nexport function g() { await f(); }\nbreak;\n' >grammar.ts
# configure NAME FILES [OPTIONS]
configure() {
    echo "{\"include\": [$2], \"compilerOptions\": {\"noEmit\": true, \"lib\": [\"es2020\"]${3:-}}}" >"$1.json"
}
configure one '"one.ts"'
configure two '"two.ts"'
configure several '"one.ts", "two.ts"'
configure clean '"clean.ts"'
configure grammar '"grammar.ts"'
configure syntax '"broken.ts", "two.ts"'
configure jsx '"broken.tsx", "two.ts"' ', "jsx": "preserve"'
configure empty '"nowhere"'
configure bad '"two.ts"' ', "noSuchOption": true'
configure types '"two.ts"' ', "types": ["gone"]'
version 'tsc --version'
record one 'tsc -p one.json'
record several 'tsc -p several.json'
record clean 'tsc -p clean.json'
record grammar 'tsc -p grammar.json'
record pretty-one 'tsc --pretty -p one.json'
record pretty-same-file 'tsc --pretty -p two.json'
record pretty-several 'tsc --pretty -p several.json'
record pretty-build 'tsc -b --pretty several.json'
record syntax 'tsc -p syntax.json'
record syntax-pretty 'tsc --pretty -p syntax.json'
record syntax-jsx 'tsc -p jsx.json'
record no-files 'tsc -p empty.json'
record bad-config 'tsc -p bad.json'
record missing-types 'tsc -p types.json'
