# shellcheck shell=sh
echo '{"type": "module"}' >package.json
npm_install eslint@9
cat >eslint.config.js <<'EOF'
export default [{ rules: { "no-undef": "error", "no-unused-vars": "warn", semi: "error" } }];
EOF
printf 'const unused = 1\nfold();\n' >three.js
printf 'const unused = 1;\n' >warning.js
printf 'export const used = 1;\n' >clean.js
printf 'function fold( {\n' >broken.js
echo 'export default [{ rules: { "no-such-rule": "error" } }];' >bad.config.js
version 'eslint --version'
record several 'eslint three.js'
record warning 'eslint warning.js'
record too-many-warnings 'eslint --max-warnings 0 warning.js'
record colour 'eslint --color three.js warning.js'
record clean 'eslint clean.js'
record json 'eslint --format json three.js clean.js'
record clean-json 'eslint --format json clean.js'
record syntax 'eslint broken.js three.js'
record syntax-json 'eslint --format json broken.js'
record no-files 'eslint gone.js'
record bad-config 'eslint --config bad.config.js clean.js'
